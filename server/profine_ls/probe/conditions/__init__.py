"""The conditions under which the check runs a script that it does not modify."""
