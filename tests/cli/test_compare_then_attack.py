"""`shredder compare`, and `shredder attack` on one of its runs."""

import csv

from helpers import shredder, shredder_json


def test_compare_writes_its_tables_and_its_runs_can_be_attacked(store, tmp_path):
    csv_path = tmp_path / "table.csv"
    latex_path = tmp_path / "table.tex"
    undefended, pruned = shredder_json(
        "compare", "lenet-mnist-digits", "--method", "random-pruning", "--csv", csv_path, "--latex", latex_path
    )
    undefended_ssim = undefended["reconstruction"]["ssim"]
    assert pruned["reconstruction"]["ssim"] < undefended_ssim
    rows = list(csv.DictReader(csv_path.read_text("utf-8-sig").splitlines()))
    assert [row["Defence"] for row in rows] == ["No defence", "Random pruning", "Floor"]
    assert float(rows[1]["SSIM"]) == pruned["reconstruction"]["ssim"]
    assert rows[1]["Precision"] == "float32"
    main_table = latex_path.read_text().partition(r"\midrule")[2].partition(r"\bottomrule")[0]
    assert len(main_table.strip().splitlines()) == 3
    assert f"{pruned['reconstruction']['ssim']:.3f}" in main_table

    assert "from 0 to 9" in shredder("attack", undefended["id"], "--sample", "10", expect=2).stderr
    attacks = shredder_json("attack", undefended["id"], "--repeats", "--sample", "3")
    assert {point["ssim"] for point in attacks["repeats"]} == {undefended_ssim}
    assert attacks["likelihood"][0]["ssim"] == attacks["likelihood"][0]["clean_ssim"]

    assert len(store.queue.jobs("repeats")) == 1
    store.delete(undefended["id"])
    assert store.queue.jobs("repeats") == []
