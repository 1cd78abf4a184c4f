"""The only code that patches torch or sets a trace function. Subscribers come and go safely."""
