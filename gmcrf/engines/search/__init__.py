"""The default way to a best labelling where no exact engine applies: several starts, local search, and a bound."""
