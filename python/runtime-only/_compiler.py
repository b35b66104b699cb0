"""Stands where the compiler would be, and says what to do."""

from ferrule._runtime import Error

raise Error(
    "ferrule-runtime only runs compiled models; compile elsewhere and load the file here, "
    "or uninstall it and then install ferrule"
)
