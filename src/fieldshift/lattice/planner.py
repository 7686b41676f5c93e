"""From expressions to stages: which fields are transformed and multiplied, and when.

A stage is one sweep through real space. It takes filtered spectra there, multiplies them, and
adds the filtered products to other spectra. A spectrum of band b holds the modes |k| ≤ bΛ.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fieldshift.operators.calculus import with_product_rule
from fieldshift.operators.expression import Atom, Expression, Filter, monomial_order, total

__all__ = [
    "Line",
    "Plan",
    "Sheet",
    "Spectrum",
    "Stage",
    "Term",
    "atoms_by_source",
    "plan",
    "sheet_of",
]

Spectrum = str | int | Expression
"""An input by name, an output by number, or an intermediate field."""


class Line(NamedTuple):
    """A spectrum transformed along x, shared by all filters that differ only in ∂y and ∂z."""

    spectrum: Spectrum
    x: int
    inverse: int


class Sheet(NamedTuple):
    """A line transformed along y too, shared by all filters that differ only in ∂z."""

    line: Line
    y: int


def sheet_of(spectrum: Spectrum, its_filter: Filter) -> Sheet:
    return Sheet(Line(spectrum, its_filter.x, its_filter.inverse), its_filter.y)


class Term(NamedTuple):
    """``target += coefficient × filter[source]``, for a product or the name of an input."""

    target: Spectrum
    coefficient: float
    filter: Filter
    source: Expression | str


@dataclass(frozen=True)
class Stage:
    terms: tuple[Term, ...]

    @cached_property
    def products(self) -> list[Expression]:
        return list(dict.fromkeys(t.source for t in self.terms if isinstance(t.source, Expression)))

    @cached_property
    def atoms(self) -> list[Atom]:
        return sorted({atom for product in self.products for atom in product.atoms})

    @cached_property
    def sheets_in(self) -> list[Sheet]:
        return list(dict.fromkeys(sheet_of(atom.source, atom.filter) for atom in self.atoms))

    @cached_property
    def sheets_out(self) -> list[Sheet]:
        return list(dict.fromkeys(sheet_of(term.target, term.filter) for term in self.terms))

    @cached_property
    def lines_in(self) -> list[Line]:
        return list(dict.fromkeys(sheet.line for sheet in self.sheets_in))

    @cached_property
    def lines_out(self) -> list[Line]:
        return list(dict.fromkeys(sheet.line for sheet in self.sheets_out))


@dataclass(frozen=True)
class Plan:
    stages: tuple[Stage, ...]
    linear_terms: tuple[Term, ...]
    """The parts of the outputs that need no transform."""
    bands: dict[Spectrum, int]
    outputs: int
    order: int

    def __str__(self) -> str:
        intermediates = [spectrum for spectrum in self.bands if isinstance(spectrum, Expression)]
        names = {spectrum: f"Q{number}" for number, spectrum in enumerate(intermediates)}

        def name(spectrum: Spectrum) -> str:
            if isinstance(spectrum, Expression):
                return f"{names[spectrum]} (to {self.bands[spectrum]}Λ)"
            return f"output {spectrum}" if isinstance(spectrum, int) else spectrum

        text = []
        for number, stage in enumerate(self.stages, start=1):
            filters = defaultdict(list)
            for atom in stage.atoms:
                filters[name(atom.source)].append(str(atom.filter) or "1")
            targets = dict.fromkeys(name(term.target) for term in stage.terms)
            text.append(
                f"stage {number}: {len(stage.atoms)} fields, {len(stage.products)} products"
            )
            text += [f"  from {source}: {', '.join(used)}" for source, used in filters.items()]
            text.append(f"  to {', '.join(targets)}")
        return "\n".join(text)


def plan(expressions: Sequence[Expression]) -> Plan:
    """Schedule every product as late as it can be, where it shares most fields with others."""
    terms: dict[Spectrum, list[Term]] = {}
    bands: dict[Spectrum, int] = defaultdict(lambda: 1)
    stages_to_go: dict[Spectrum, int] = {}

    def require(target: Spectrum, expression: Expression, band: int, depth: int) -> None:
        if target not in terms:
            terms[target] = list(_terms(target, expression))
        elif band <= bands[target] and depth <= stages_to_go[target]:
            return
        bands[target] = max(bands[target], band)
        stages_to_go[target] = max(stages_to_go.get(target, 0), depth)
        for term in terms[target]:
            for source, reach in _intermediates(term.source):
                # Beyond this band, a mode cannot be scattered back into the target's.
                needed = min(source.order, bands[target] + reach)
                require(source, source, needed, stages_to_go[target] + 1)

    for number, expression in enumerate(expressions):
        require(number, expression, band=1, depth=0)

    by_depth, linear = defaultdict(list), []
    for target, its_terms in terms.items():
        for term in its_terms:
            if isinstance(term.source, str):
                linear.append(term)
            else:
                by_depth[stages_to_go[target]].append(term)
    stages = tuple(Stage(tuple(by_depth[depth])) for depth in sorted(by_depth, reverse=True))
    inputs = [term.source for term in linear] + [a.source for s in stages for a in s.atoms]
    return Plan(
        stages=stages,
        linear_terms=tuple(linear),
        bands={spectrum: bands[spectrum] for spectrum in [*inputs, *terms]},
        outputs=len(expressions),
        order=max(expression.order for expression in expressions),
    )


def atoms_by_source(expressions: Iterable[Expression]) -> dict[str | Expression, list[Atom]]:
    """Every field to transform. A source comes after those that it is made of."""
    found: dict[str | Expression, list[Atom]] = {}

    def visit(expression: Expression) -> None:
        for atom in expression.atoms:
            if isinstance(atom.source, Expression) and atom.source not in found:
                visit(atom.source)
            if atom not in found.setdefault(atom.source, []):
                found[atom.source].append(atom)

    for expression in expressions:
        visit(expression)
    return found


def _terms(target: Spectrum, expression: Expression) -> Iterator[Term]:
    """The expression as filtered inputs, and one sum of products for each filter."""
    products = defaultdict(list)
    for (atom,), coefficient in _unnested(expression.filtered(Filter())).terms:
        if isinstance(atom.source, str):
            yield Term(target, float(coefficient), atom.filter, atom.source)
        else:
            products[atom.filter].append(with_product_rule(atom.source) * coefficient)
    for its_filter, parts in products.items():
        if summed := total(parts):
            scale, product = summed.normalized()
            yield Term(target, float(scale), its_filter, product)


def _unnested(atoms: Expression) -> Expression:
    """A sum of atoms in which no filter acts on another filter's result."""
    return total(
        _unnested(atom.source.filtered(atom.filter)) * coefficient
        if isinstance(atom.source, Expression) and len(atom.source.terms[0][0]) == 1
        else Expression.of(atom) * coefficient
        for (atom,), coefficient in atoms.terms
    )


def _intermediates(product: Expression | str) -> Iterator[tuple[Expression, int]]:
    """Each nonlinear field in a product, with the order of what it multiplies."""
    for monomial, _ in product.terms if isinstance(product, Expression) else ():
        for atom in monomial:
            if isinstance(atom.source, Expression):
                yield atom.source, monomial_order(monomial) - atom.order
