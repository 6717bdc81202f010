"""Encoded lockfiles, `lk1_...`. docs/encoding.md has the layout of their bytes.

Every rule and limit in this package is part of that released format, including the rules that imitate Cargo.
So it reads versions, requirements, index lines and lockfiles by itself, and a fix in `lockpoint.cargo` cannot
change what one means. Where a rule here differs from Cargo's, the result is longer but still exact.
Do not correct such a rule: a better one needs a new prefix.

Decoding has four steps.

1. Read the outline. It holds what the index cannot know. Its first line gives the lockfile's format and spelling: the
   header, `[root]`, `[metadata]`, line endings, a byte-order mark, the order of sources and of dependencies, and
   crates.io's URL. Then come the path, git and other registries' packages, one a line, and a blank line. The next
   line names the crates that those packages depend on, apart from about 200 well-known ones, which the choices
   select. The rest is the delta.
2. Walk the graph, breadth first from the outline's packages. For each requirement in a release's index line, the
   choices say whether the file has that edge, and give the version's rank among those that match. Releases that the
   walk has already met come first, then unyanked ones from the highest down, then yanked ones. Edges that no
   requirement explains, and packages that nothing leads to, are given by the crate's name. The choices are in an
   adaptive arithmetic code, so the expected choice takes a small part of a bit.
3. Write a draft, as Cargo would write that graph in that spelling.
4. Apply the delta, a list of edits that insert bytes and copy parts of the draft. It supplies whatever still differs,
   such as comments, `replace` and `[[patch.unused]]`. Most files have none.
"""
