"""What the commands do, one file each. Both front ends call these."""
