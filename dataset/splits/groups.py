"""The groups that data.group_by names."""

import posixpath
import re

from shardline.core.data.dataset import Example
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Findings


def find_groups(examples: list[Example], group_by: str, findings: Findings) -> list[str]:
    """The group of each example, such as its video or its person, as data.group_by finds it."""
    if group_by == "folder":
        folders = [posixpath.dirname(example.name) for example in examples]
        classes = {example.instances.image_classes for example in examples}
        if all(classes) and len(set(folders)) == len(classes):
            fix = "Give a regular expression that finds the video or person in each file name."
            raise bad_input("data.group_by", "each folder is a class, so whole classes would be held out", fix)
        return folders

    pattern = re.compile(group_by)
    groups = []
    unmatched = []
    for example in examples:
        match = pattern.search(posixpath.basename(example.name)) or pattern.search(example.name)
        if match:
            captured = "/".join(filter(None, match.groups()))
            groups.append(captured or match[0])
        else:
            groups.append(example.md5)
            unmatched.append(example.name)
    if len(unmatched) == len(examples):
        cause = f"{quoted(group_by)} matches no image, such as {quoted(unmatched[0])}"
        raise bad_input("data.group_by", cause, "Give `folder`, or a regular expression such as '^(.+)_\\d+'.")
    if unmatched:
        message = f"data.group_by does not match {counted(len(unmatched), 'image')}; each is a group of its own"
        findings.warn("in_no_group", unmatched[0], message)
    return groups
