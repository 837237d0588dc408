# The runsc-c command.
