"""Reading a request's body, for the questions that take any kind of input."""

from lockpoint.errors import Warned, add_warnings
from lockpoint.history.protocol import History
from lockpoint.inputs.inventory import Inventory, listing
from lockpoint.inputs.parse import parse_input
from lockpoint.queries.encoding import decode
from lockpoint.recipes.encoded.codec import encoded_in, parse_encoded


def check_input(body: bytes) -> None:
    """Refuse what is not an input, without reading any history."""
    if encoded := encoded_in(body):
        parse_encoded(encoded)
    else:
        parse_input(body)


def read_inventory(history: History, body: bytes) -> Inventory:
    """The packages of any kind of input. Only an encoded lockfile needs the history."""
    if encoded := encoded_in(body):
        body = decode(history, encoded)
    return parse_input(body)


def add_input_warnings(reply: Warned, inventory: Inventory) -> None:
    add_warnings(reply, "input", inventory.warnings)
    if inventory.assumed:
        warning = (
            f"This input gives no source or checksum for {listing(sorted(inventory.assumed))}. Such a package is "
            "matched to crates.io by name and version alone, so a path, git or private one passes for its namesake."
        )
        add_warnings(reply, "assumed_source", [warning])
