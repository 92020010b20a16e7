"""What users write: cases, programs, inputs and settings; and how cases are found and selected."""
