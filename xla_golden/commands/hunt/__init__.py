"""`hunt`: makes variants of the goldens, and looks for faults of the compiler in them."""
