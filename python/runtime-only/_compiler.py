"""Stands where the compiler would be, and says what to do."""

from ferrule._runtime import Error

raise Error(
    "ferrule-runtime only runs compiled models; to compile, install ferrule in its place, "
    "or compile elsewhere and load the file here"
)
