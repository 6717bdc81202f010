"""Encoded lockfiles, `lk1_...`. docs/encoding.md describes the format.

Every rule and limit in this package is part of that released format, including the rules that imitate Cargo.
So it reads versions, requirements, index lines and lockfiles by itself, and a fix in `lockpoint.cargo` cannot
change what one means. Where a rule here differs from Cargo's, the result is longer but still exact.
Do not correct such a rule: a better one needs a new prefix.
"""
