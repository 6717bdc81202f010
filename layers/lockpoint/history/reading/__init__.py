"""How a snapshot of a store answers from its objects, and notices those that are lost or out of date."""
