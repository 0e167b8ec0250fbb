"""One rule for each operator. It validates, infers the outputs, and says which tasks compute them."""
