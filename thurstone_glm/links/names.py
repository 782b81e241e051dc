"""The link that a name stands for, and the double of any link."""

from typing import Any

from thurstone_glm.links import lookup
from thurstone_glm.links.lookup import Protocol
from thurstone_glm.links.protocols import ThurstoneLink, link_class

Double = link_class(lookup.Double, __name__)


def link(protocol: Protocol, **options: Any) -> ThurstoneLink:
    """The link for a protocol.

    Parameters
    ----------
    protocol : str or ThurstoneLink
        A link, or a name such as ``"triangle"``, ``"3-AFC"`` or ``"double duo-trio"``. Case,
        spaces, hyphens and underscores are ignored.
    **options
        Arguments of the link's class, such as ``signed=False``. None leaves one as it is.

    Returns
    -------
    ThurstoneLink

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.link("threeAFC", signed=False)
    ThreeAFC(signed=False)
    """
    found: Any = lookup.task(protocol, **options)
    if not isinstance(found, ThurstoneLink):
        found = link_class(type(found))(**found._options())
    return found
