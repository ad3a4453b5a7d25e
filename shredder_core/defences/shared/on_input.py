"""Defences that work on the input itself, whatever the cut."""

from torch import nn

from shredder_core.ml.defence import Defence, Site
from shredder_core.ml.mechanism import Mechanism


def before_whole_network(site: Site, mechanism: Mechanism) -> Defence:
    """Put the mechanism before the whole network, which then runs in the cloud."""
    whole_network = nn.Sequential(site.network.edge, site.network.cloud)
    return Defence(edge=nn.Identity(), mechanism=mechanism, cloud=whole_network, same_representation=False)
