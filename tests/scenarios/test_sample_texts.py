"""An added scenario keeps its samples as they were written."""

from samples import posts, sheet

from shredder_core.scenarios.importing.build import build_scenario
from shredder_core.scenarios.recipes import make_recipe


def test_the_samples_are_the_users_own_texts_with_their_labels(home, tmp_path):
    rows = [[topic, f"{text.title()}!"] for topic, _, text in posts()]
    (tmp_path / "posts.csv").write_text(sheet(["topic", "text"], rows))
    scenario = build_scenario(make_recipe("posts", data=tmp_path / "posts.csv", epochs=1), lambda *update: None)
    assert len(scenario.samples) == 10
    for sample in scenario.samples:
        assert [*scenario.caption(sample), sample.text] in rows
