"""Pure variables and reduction domains."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from . import _native
from ._buffer import Buffer
from ._errors import error
from ._expr import Expr, Operand, Region, Term, Value, bounds_of, expr_of, term
from ._native import Node
from ._shape import OutputImageParam


class Var(Operand):
    """A pure variable. Two with the same name are the same, and one with no name is unlike any other."""

    __slots__ = ("_node",)

    def __init__(self, name: str = "") -> None:
        self._node = Node.var(name)

    def name(self) -> str:
        return self._node.name

    def same_as(self, other: Var, /) -> bool:
        return self._node == other._node

    def is_implicit(self) -> bool:
        return self._node.implicit_index is not None

    def implicit_index(self) -> int:
        index = self._node.implicit_index
        return -1 if index is None else index

    def is_placeholder(self) -> bool:
        return self._node == Node.placeholder()

    @staticmethod
    def implicit(index: int, /) -> Var:
        """`_0`, `_1` and so on, which the placeholder `_` expands to."""
        return var_of(Node.implicit(index))

    @staticmethod
    def outermost() -> Var:
        """The loop of extent one around all the others of a stage."""
        return var_of(Node.outermost())

    def __str__(self) -> str:
        return self.name()

    def __repr__(self) -> str:
        return f"<halide.Var '{self}'>"


def var_of(node: Node) -> Var:
    made = object.__new__(Var)
    made._node = node
    return made


def vars(names: str) -> tuple[Var, ...]:
    """A Var for each word of `names`."""
    return tuple(map(Var, names.split()))


class RVar(Operand):
    """A dimension of an RDom, or a name for a loop that a schedule makes from such dimensions."""

    __slots__ = ("_extent", "_min", "_variable")

    def __init__(self, name: str | RDom = "") -> None:
        self._variable: Node = name._node if isinstance(name, RDom) else Node.var(name)
        self._min: Node | None = name.x._min if isinstance(name, RDom) else None
        self._extent: Node | None = name.x._extent if isinstance(name, RDom) else None

    @property
    def _node(self) -> Node:  # type: ignore[override]
        if self._min is None:
            raise error(f"the RVar {self.name()} is not a dimension of an RDom, so only a schedule can use it")
        return self._variable

    def name(self) -> str:
        return self._variable.name

    def min(self) -> Expr:
        return expr_of(self._min)

    def extent(self) -> Expr:
        return expr_of(self._extent)

    def _describe(self) -> str:
        return f"{self.name()}({self._min or '(undefined)'}, {self._extent or '(undefined)'})"

    def __repr__(self) -> str:
        return f"<halide.RVar {self._describe()}>"


def rvar_of(axis: tuple[Node, Node, Node]) -> RVar:
    made = object.__new__(RVar)
    made._variable, made._min, made._extent = axis
    return made


class RDom(Operand):
    """A box that an update loops over: `RDom([(min, extent), ...])`, or that of a Buffer or an ImageParam."""

    __slots__ = ("_handle", "_name", "_vars")

    def __init__(
        self,
        region: Region | Buffer | OutputImageParam | None = None,
        name: str = "",
        *,
        buffer: Buffer | None = None,
        image_param: OutputImageParam | None = None,
    ) -> None:
        region = next((given for given in (region, buffer, image_param) if given is not None), None)
        if isinstance(region, OutputImageParam):
            name = name or region.name()
        if isinstance(region, Buffer | OutputImageParam):
            region = [(region.dim(d).min(), region.dim(d).extent()) for d in range(region.dimensions())]
        self._handle = None if region is None else _native.RDom(name or "", bounds_of(region))
        self._name = self._handle.name if self._handle else name
        self._vars = list(map(rvar_of, self._handle.axes)) if self._handle else []

    def domain(self) -> _native.RDom:
        """The compiler's handle, which has no public methods."""
        if self._handle is None:
            raise error("RDom() is undefined; give it a list of (min, extent) pairs")
        return self._handle

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return self.domain().only_var()

    def _terms(self) -> list[Term]:
        return [each._node for each in self._vars] or [self._node]

    def _var(self, dim: int) -> RVar:
        return self._vars[dim] if dim < len(self._vars) else RVar(f"{self._name}${'xyzw'[dim]}")

    @property
    def x(self) -> RVar:
        return self._var(0)

    @property
    def y(self) -> RVar:
        return self._var(1)

    @property
    def z(self) -> RVar:
        return self._var(2)

    @property
    def w(self) -> RVar:
        return self._var(3)

    def defined(self) -> bool:
        return self._handle is not None

    def same_as(self, other: RDom, /) -> bool:
        return self._handle is other._handle

    def dimensions(self) -> int:
        return len(self._vars)

    __len__ = dimensions

    def where(self, predicate: Value) -> None:
        """Leaves out the points at which `predicate` is false."""
        self.domain().restrict(term(predicate))

    def __getitem__(self, dim: int) -> RVar:
        if not 0 <= dim < len(self._vars):
            raise KeyError(f"the RDom {self._name} has {len(self._vars)} dimensions, so none is number {dim}")
        return self._vars[dim]

    def __iter__(self) -> Iterator[RVar]:
        return iter(self._vars)

    def __repr__(self) -> str:
        lines = "".join(f"  {each._describe()}\n" for each in self._vars)
        if not lines:
            return "<halide.RDom RDom()>"
        predicate = self.domain().predicate
        return f"<halide.RDom RDom(\n{lines})" + (f" where ({predicate})>" if predicate else ">")


class VarOrRVar:
    """The name of a loop. A Var, an RVar or an RDom of one dimension serves wherever this does."""

    __slots__ = ("is_rvar", "rvar", "var")

    def __init__(self, loop: str | Var | RVar | RDom, is_rvar: bool = False, /) -> None:
        if isinstance(loop, str):
            loop = RVar(loop) if is_rvar else Var(loop)
        self.is_rvar = not isinstance(loop, Var)
        self.var = loop if isinstance(loop, Var) else Var()
        self.rvar = RVar(loop) if isinstance(loop, RDom) else loop if isinstance(loop, RVar) else RVar()

    def name(self) -> str:
        return (self.rvar if self.is_rvar else self.var).name()


Loop: TypeAlias = Var | RVar | RDom | VarOrRVar


LoopName: TypeAlias = tuple[Node, bool]
"""A loop as the native module takes it: a variable, and whether that is an RVar."""


def loop(name: Loop) -> LoopName:
    if isinstance(name, Var):
        return name._node, False
    if isinstance(name, RVar):
        return name._variable, True
    if isinstance(name, RDom):
        return name._node, True
    if isinstance(name, VarOrRVar):
        return loop(name.rvar if name.is_rvar else name.var)
    raise TypeError(f"a loop is named by a Var or an RVar, not {name!r}")
