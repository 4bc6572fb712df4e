"""Run in each chapter's kernel, so that a claim that fails is noted and the chapter goes on."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from contextlib import contextmanager

from IPython import get_ipython
from IPython.display import display

CHECK = "check_claims"
FAILED = "application/vnd.ocbook.failed-claim"


@contextmanager
def noting_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        said = " ".join(str(error).split())
        if not isinstance(error, AssertionError):
            said = f"A check could not be made: {type(error).__name__}: {said}"
        display({FAILED: said}, raw=True)


def is_claim(node: ast.AST) -> bool:
    """Whether it is an ``assert``, or a call such as ``np.testing.assert_allclose``."""
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=name))):
            return name.startswith("assert_")
    return isinstance(node, ast.Assert)


def is_guard(node: ast.AST) -> bool:
    """Whether it is the ``if`` that switches claims on."""
    return isinstance(node, ast.If) and CHECK in ast.unparse(node.test)


class Noting(ast.NodeTransformer):
    """Puts each claim, and each block that computes claims, under ``noting_failure``."""

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        if not (isinstance(node, ast.stmt) and (is_claim(node) or is_guard(node))):
            return node
        manager = ast.Call(ast.Name(noting_failure.__name__, ast.Load()), [], [])
        return ast.copy_location(ast.With([ast.withitem(manager)], [node]), node)


def install() -> None:
    setattr(builtins, noting_failure.__name__, noting_failure)
    shell = get_ipython()
    assert shell is not None
    shell.ast_transformers.append(Noting())
