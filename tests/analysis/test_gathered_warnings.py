"""The warnings of a comparison's or a scan's runs, as one list."""

from made_up_reports import LENET, concluded

from shredder_core.analysis.gathered_warnings import comparison_warnings, scan_warnings
from shredder_core.spec.request import make_request


def warned(*warnings, status="finished", **choices):
    report = concluded(request=make_request(LENET, **choices))
    return report.model_copy(update={"warnings": list(warnings), "status": status})


def test_a_warning_names_its_defences_once_unless_it_concerns_them_all():
    runs = [
        warned("Near chance.", method="none"),
        warned("Near chance.", "Few rows.", method="laplace"),
        warned("Near chance.", "Few rows.", method="laplace", seed=1),
        warned("Near chance.", "Few rows.", method="gaussian"),
        warned("Provisional.", method="shredder", status="running"),
    ]
    assert comparison_warnings(runs) == ["Near chance.", "Laplace noise and Gaussian noise: Few rows."]


def test_a_scans_warnings_name_their_cuts_and_leave_out_mi_loss():
    runs = [warned("MI loss is withheld. It is too noisy.", cut="conv1"), warned("Over budget.", cut="fc1")]
    assert scan_warnings(runs) == ["fc1: Over budget."]
