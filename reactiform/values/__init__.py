"""The values that resources exchange.

Inside the engine a value is a tree of `str`, `bool`, `int`, `float`, `Decimal`, `bytes`, `None`, lists and dicts, in
which any part may be `UNKNOWN` or wrapped in a `Secret`. Such trees are shared freely and never changed in place:
whatever leaves for users' code is a copy.
"""
