"""template.yaml as CloudFormation sees it. As a program, prints SAM's translation of it."""

import json
import re
from functools import cache
from unittest.mock import patch

import boto3
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse

from tests.support.needs import ROOT

REGION, ACCOUNT = "us-east-1", "123456789012"
_NO_VALUE = object()


def written(root=ROOT):
    return yaml_parse((root / "template.yaml").read_text())


@cache
def translated(root):
    """Each function's `Code.S3Key` is its folder."""
    template = written(root)
    for resource in template["Resources"].values():
        properties = resource.get("Properties", {})
        for key in {"CodeUri", "ContentUri"} & properties.keys():
            properties[key] = f"s3://artifacts/{properties[key]}"
        if "DefinitionUri" in properties:
            properties["Definition"] = yaml_parse((root / properties.pop("DefinitionUri")).read_text())
    with patch.dict("os.environ", AWS_DEFAULT_REGION=REGION):
        return Translator({}, Parser(), boto_session=boto3.Session(region_name=REGION)).translate(template, {})


class Template:
    """The translation under given parameters. `attributes(resource)` gives a resource's `Ref` and `GetAtt`s."""

    def __init__(self, name, parameters, attributes, root=ROOT):
        self._source, self._attributes = translated(root), attributes
        defaults = {key: each["Default"] for key, each in self._source["Parameters"].items()}
        assert parameters.keys() <= defaults.keys(), "no such parameter"
        self._values = {
            **{key: str(value) for key, value in (defaults | parameters).items()},
            "AWS::StackName": name,
            "AWS::Region": REGION,
            "AWS::AccountId": ACCOUNT,
            "AWS::Partition": "aws",
            "AWS::URLSuffix": "amazonaws.com",
            "AWS::NoValue": _NO_VALUE,
        }
        self.resources = self._present("Resources")

    def _present(self, section):
        entries = self._source[section].items()
        return {key: each for key, each in entries if "Condition" not in each or self._holds(each["Condition"])}

    def _holds(self, condition):
        return self.resolve(self._source["Conditions"][condition])

    def _lookup(self, name):
        if name in self._values:
            return self._values[name]
        resource, _, attribute = name.partition(".")
        assert resource in self.resources, f"{resource} is referred to, but not deployed"
        return self._attributes(resource)[attribute or "Ref"]

    def _substitute(self, text, local):
        return re.sub(r"\$\{(.+?)\}", lambda m: local[m[1]] if m[1] in local else self._lookup(m[1]), text)

    def resolve(self, node):
        match node:
            case list():
                return [value for value in map(self.resolve, node) if value is not _NO_VALUE]
            case {"Ref": name}:
                return self._lookup(name)
            case {"Fn::GetAtt": path}:
                return self._lookup(".".join(path))
            case {"Fn::Sub": str(text)}:
                return self._substitute(text, {})
            case {"Fn::Sub": [text, local]}:
                return self._substitute(text, self.resolve(local))
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self.resolve(parts))
            case {"Fn::Split": [separator, text]}:
                return self.resolve(text).split(separator)
            case {"Fn::If": [condition, yes, no]}:
                return self.resolve(yes if self._holds(condition) else no)
            case {"Condition": str(condition)}:
                return self._holds(condition)
            case {"Fn::Equals": [left, right]}:
                return self.resolve(left) == self.resolve(right)
            case {"Fn::Not": [operand]}:
                return not self.resolve(operand)
            case {"Fn::And": operands}:
                return all(self.resolve(operands))
            case {"Fn::Or": operands}:
                return any(self.resolve(operands))
            case dict():
                assert not any(key.startswith("Fn::") for key in node), f"cannot evaluate {node}"
                return {key: value for key, each in node.items() if (value := self.resolve(each)) is not _NO_VALUE}
        return node

    def properties(self, resource):
        return self.resolve(self.resources[resource].get("Properties", {}))

    def all(self, kind):
        """The properties of each deployed resource of a type such as `S3::Bucket`."""
        return {key: self.properties(key) for key, each in self.resources.items() if each["Type"] == f"AWS::{kind}"}

    def outputs(self):
        return {key: self.resolve(each["Value"]) for key, each in self._present("Outputs").items()}

    def objections(self):
        """What the template's rules say against the parameters."""
        return [
            assertion["AssertDescription"]
            for rule in self._source["Rules"].values()
            if self.resolve(rule.get("RuleCondition", True))
            for assertion in rule["Assertions"]
            if not self.resolve(assertion["Assert"])
        ]


if __name__ == "__main__":
    print(json.dumps(translated(ROOT), indent=1))
