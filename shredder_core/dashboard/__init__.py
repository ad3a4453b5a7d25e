"""What the pages in `pages/` are made of. Nothing here imports torch.

`*_url` modules read and write a page's URL, which holds its state. `*_runs` modules work out from that state and the
store what the page should show, and do not use Streamlit. `*_panels`, `controls` and `widgets` draw. `backend` owns
the store and the pool, `polling` keeps a page up to date, and `gate` and `sharing` decide who may come in.
"""
