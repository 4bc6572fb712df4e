"""The observables φ in ψ = (x, φ(x), 1).

A dictionary, such as ``Radial(30)``, is a request. Fitting turns it into features: a function
of delay windows in the user's units that needs only numpy.
"""

from ocbook.dictionaries.custom import Custom, Functions
from ocbook.dictionaries.neural import Network, Neural
from ocbook.dictionaries.polynomial import Monomials, Polynomial
from ocbook.dictionaries.radial import Compressed, Kernels, Radial

Dictionary = Polynomial | Radial | Custom | Compressed | Neural
Features = Monomials | Kernels | Functions | Network

__all__ = ["Compressed", "Custom", "Dictionary", "Features", "Neural", "Polynomial", "Radial"]
