"""Every stored or transmitted schema."""
