"""The stages that both front ends offer."""
