"""Links between d′ and the probability of a correct answer, one for each protocol."""

from thurstone_glm.links.base import ThurstoneLink
from thurstone_glm.links.host import ChanceFloorWarning
from thurstone_glm.links.names import PROTOCOLS, Double, Protocol, link
from thurstone_glm.links.protocols import (
    MAFC,
    ANotA,
    DuoTrio,
    Hexad,
    SpecifiedTetrad,
    Tetrad,
    ThreeAFC,
    Triangle,
    TwoAFC,
    TwoOutOfFive,
)
from thurstone_glm.links.scales import rescale

__all__ = [
    "MAFC",
    "PROTOCOLS",
    "ANotA",
    "ChanceFloorWarning",
    "Double",
    "DuoTrio",
    "Hexad",
    "Protocol",
    "SpecifiedTetrad",
    "Tetrad",
    "ThreeAFC",
    "ThurstoneLink",
    "Triangle",
    "TwoAFC",
    "TwoOutOfFive",
    "link",
    "rescale",
]
