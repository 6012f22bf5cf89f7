"""The user's choices of words, order, colours and axes, checked against what a figure holds."""

from collections.abc import Iterator, Mapping, Sequence

from tercet.design.baselines import control_among, control_first
from tercet.errors import InputError
from tercet.inputs.columns.numerals import as_levels
from tercet.inputs.tables.arrangement import names_from
from tercet.messages import listing, quote
from tercet.options.figures import LegendOptions
from tercet.render.journal.forest_panel import Forest
from tercet.render.journal.panels import Groups, Panel, Plate, Shares, Trend
from tercet.render.journal.roc_panel import RocCurves

# Okabe and Ito's, which colour-blind readers can tell apart, and then Tol's.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255")
GREY = "#6E6E6E"


def _factors_of(panel: Panel) -> Iterator[tuple[str, Sequence[str]]]:
    if isinstance(panel, Groups):
        yield panel.across.name, panel.across.levels
    if isinstance(panel, Groups | Trend):
        yield panel.split.name, panel.split.levels
    if isinstance(panel, Shares):
        yield from ((panel.across, panel.groups), (panel.response, panel.outcomes))
    if isinstance(panel, RocCurves):
        yield "", panel.markers
    if isinstance(panel, Forest):
        yield "", panel.labels


def _names_of(panel: Panel) -> list[str]:
    if isinstance(panel, RocCurves | Forest):
        return [panel.response]
    assert isinstance(panel, Groups | Trend | Shares)
    across = panel.across.name if isinstance(panel, Groups) else panel.across
    if isinstance(panel, Shares):
        return [panel.response, across]
    return [panel.response, across, panel.split.name, panel.units.name if panel.units else ""]


class Choices:
    def __init__(self, plate: Plate, options: LegendOptions) -> None:
        self.options, self.words = options, options.words
        factors = [each for panel in plate.panels for each in _factors_of(panel)]
        self._levels = list(dict.fromkeys(x for _, levels in factors for x in levels if x))
        order = (
            [str(x) for x in options.order] if isinstance(options.order, list) else options.order
        )
        self._order = self._among(names_from(order, "order", self._levels), "order")
        names = [name for panel in plate.panels for name in _names_of(panel) if name]
        self.words("")  # Refuses what are no labels.
        factors += plate.others
        scoped = {f"{name}[{level}]" for name, levels in factors for level in levels}
        names += [word for name, levels in plate.others for word in (name, *levels)]
        self._among(
            [str(key) for key in options.labels or {} if key not in scoped], "labels", names
        )
        self._colours: Sequence[str] = ()
        self._by_level: dict[str, str] = {}
        if isinstance(options.colours, Mapping):
            keys = self._among([str(key) for key in options.colours], "colours")
            self._by_level = dict(zip(keys, options.colours.values(), strict=True))
        else:
            self._colours = names_from(options.colours, "colours")

    def _among(self, names: Sequence[str], option: str, others: Sequence[str] = ()) -> list[str]:
        known = list(dict.fromkeys([*self._levels, *others]))
        found = list(as_levels(names, known))
        if unknown := [name for name in found if name not in known]:
            raise InputError(
                f"{option} names {quote(unknown[0])}, which is not in the figure. It has "
                f"{listing(map(quote, known))}."
            )
        return found

    @property
    def stated_colours(self) -> list[str]:
        return [*self._colours, *self._by_level.values()]

    def ordered(self, levels: Sequence[str], as_they_are: bool = False) -> list[int]:
        """Their positions: those that are asked for first, and then any control."""
        usual = levels if as_they_are else control_first(levels)
        wanted = [*(level for level in self._order if level in levels), *usual]
        return [levels.index(level) for level in dict.fromkeys(wanted)]

    def colours(self, levels: Sequence[str], usual: Sequence[str] = ()) -> list[str]:
        """By position. A control is grey."""
        control, found, used = control_among(levels), [""] * len(levels), 0
        for place, position in enumerate(self.ordered(levels)):
            level = levels[position]
            is_grey = level == control or len(levels) == 1
            own = GREY if is_grey else PALETTE[used % len(PALETTE) if len(levels) <= 9 else 0]
            used += not is_grey
            if self._colours or usual:
                own = (
                    self._colours[place % len(self._colours)] if self._colours else usual[position]
                )
            found[position] = self._by_level.get(level, own)
        return found

    def error(self, panel: Groups) -> str:
        return self.options.error or panel.usual_error

    def is_logged(self, axis: str, usual: bool, lowest: float, name: str) -> bool:
        if self.options.log is None:
            return bool(usual and lowest > 0)
        if (wanted := self.options.log in (axis, "xy")) and not lowest > 0:
            raise InputError(
                f"{name} goes down to {lowest:g}, which a log axis cannot show. Leave out log."
            )
        return wanted
