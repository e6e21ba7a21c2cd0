"""`resume`: keep finished tasks across the death of the caller, and use them only for the same job."""
