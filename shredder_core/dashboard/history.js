// Keeps the browser's history to one entry for each thing that the visitor does, so that Back needs one press.
// Streamlit adds an entry whenever a page writes its URL. Two kinds of entry are ones that nobody saw:
//   - a page's bare URL, which the page fills in as soon as a link has led to it;
//   - the old page's path with the new page's parameters, which `st.switch_page` writes on its way.
if (!window.shredderHistory) {
  window.shredderHistory = true;
  const addEntry = history.pushState.bind(history);
  let lastEntry = "page"; // What the last entry changed, "page" or "parameters", until the visitor does something more.
  for (const type of ["pointerdown", "click", "keydown", "input", "popstate"]) {
    addEventListener(type, () => (lastEntry = null), true);
  }
  history.pushState = (state, title, url) => {
    const next = new URL(url, location.href);
    const changesPage = next.pathname !== location.pathname;
    const fillsIn = lastEntry === "page" && !changesPage;
    const endsSwitch = lastEntry === "parameters" && changesPage && next.search === location.search;
    if (fillsIn || endsSwitch) history.replaceState(state, title, url);
    else addEntry(state, title, url);
    lastEntry = changesPage || fillsIn ? "page" : "parameters";
  };
}
