import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostplane.azure.ids import ResourceId, url_path
from hostplane.azure.resource_types import SUBNET, VNET
from hostplane.errors import InputError

TEXT = "/subscriptions/s/resourceGroups/Group/providers/Microsoft.Network/virtualNetworks/net/subnets/Nodes"


def test_ids_keep_their_spelling_and_compare_without_case():
    id = ResourceId.parse(TEXT, SUBNET.upper())
    assert (str(id), id.group, id.name, id.parent.type) == (TEXT, "Group", "Nodes", VNET)
    assert (
        len({id, ResourceId.parse(TEXT.upper()), ResourceId.of("S", "group", VNET, "net").child("subnets", "nodes")})
        == 1
    )


@pytest.mark.parametrize(
    "text", ["", "net", TEXT[1:], f"{TEXT}/", f"{TEXT}/a/..", TEXT.replace("Group/", "/"), TEXT * 99]
)
def test_malformed_ids(text):
    with pytest.raises(InputError, match="Azure resource id"):
        ResourceId.parse(text)


def test_the_wrong_type_is_named():
    with pytest.raises(InputError, match=f"not of a {VNET}"):
        ResourceId.parse(TEXT, VNET)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.integers(0, len(TEXT)), st.integers(0, 8), st.text() | st.text("/.%?#\\ a\n\ud800"))
def test_any_text_is_refused_or_survives_a_url(start, length, noise):
    text = TEXT[:start] + noise + TEXT[start + length :]
    try:
        id = ResourceId.parse(text)
    except InputError:
        return
    assert id.key == text.lower()
    assert [unquote(part) for part in urlsplit(url_path(*id.segments)).path.split("/")[1:]] == id.segments
    assert not {"", ".", ".."} & set(id.segments)


def test_ids_import_no_library():
    check = "import sys, hostplane.azure.ids; sys.exit(bool({'msgspec', 'aiohttp', 'azure.core'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
