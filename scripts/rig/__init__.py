"""What abuse.py and soak.py share. It needs Linux, and uses only loopback and processes of its own."""
