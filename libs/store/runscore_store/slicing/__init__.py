"""`Slice` and `Measure`, and the only code that turns them into SQL.

`resolving` reads what a request's names stand for, once. Everything after that is a pure function of the two values.
"""
