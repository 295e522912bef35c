//! Finds circles of imports among the modules of one crate.
//!
//! Modules with the same parent are compared, each with all that it contains. Re-exports are
//! followed to the module that defines the item. A folder's own `mod.rs` may use its files and be
//! used by them. Code under `#[cfg(test)]` does not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. A module's path starts below the crate's root.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// Every path in the module's code, as written.
    paths: Vec<Segments>,
    /// The path behind each name that a `use` brings in.
    names: BTreeMap<String, Segments>,
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
}

/// Describes each group of modules under `src` that import each other, with an import per line.
pub(super) fn circles(src: &Path) -> anyhow::Result<Vec<String>> {
    let mut code = Crate::default();
    code.read_file(src, &[])?;
    let imports = code.imports_between_siblings();
    let reachable = |start: &Segments| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(module) = pending.pop() {
            let next = imports.keys().filter(|(from, to)| from == module && seen.insert(to));
            pending.extend(next.map(|(_, to)| to));
        }
        seen
    };
    let mut circles: BTreeMap<_, String> = BTreeMap::new();
    for ((from, to), example) in &imports {
        let onward = reachable(to);
        if onward.contains(from) {
            let line = format!("  {} -> {} ({example})\n", from.join("::"), to.join("::"));
            circles.entry(onward).or_default().push_str(&line);
        }
    }
    Ok(circles.into_values().collect())
}

impl Crate {
    fn read_file(&mut self, src: &Path, module: &[String]) -> anyhow::Result<()> {
        let stem = src.join(module.join("/"));
        let files = ["mod.rs", "lib.rs", "main.rs"].map(|name| stem.join(name));
        let file = files.into_iter().find(|file| file.exists());
        let file = file.unwrap_or_else(|| stem.with_extension("rs"));
        let text =
            fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let tokens = text.parse().map_err(|error| anyhow!("{}: {error}", file.display()))?;
        self.read_tokens(src, module, tokens)
    }

    fn read_tokens(
        &mut self,
        src: &Path,
        module: &[String],
        tokens: TokenStream,
    ) -> anyhow::Result<()> {
        self.modules.entry(module.to_vec()).or_default();
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let [first, tail @ ..] = rest {
            rest = match (first, tail) {
                (TokenTree::Group(group), _) if group.stream().to_string() == "cfg (test)" => {
                    let end = tail.iter().position(|token| is(token, ";") || is_braced(token));
                    end.map_or(&[], |end| &tail[end + 1..])
                }
                (TokenTree::Group(group), _) => {
                    self.read_tokens(src, module, group.stream())?;
                    tail
                }
                (_, [TokenTree::Ident(name), body, after @ ..]) if is(first, "mod") => {
                    let child = [module, &[name.to_string()]].concat();
                    match body {
                        TokenTree::Group(body) => self.read_tokens(src, &child, body.stream())?,
                        _ => self.read_file(src, &child)?,
                    }
                    after
                }
                (TokenTree::Ident(_), _) => {
                    let is_use = is(first, "use");
                    let mut found = Vec::new();
                    let after = read_path(if is_use { tail } else { rest }, Vec::new(), &mut found);
                    let entry = self.modules.entry(module.to_vec()).or_default();
                    for (name, path) in found.into_iter().filter(|(_, path)| path.len() > 1) {
                        if is_use {
                            entry.names.insert(name, path.clone());
                        }
                        entry.paths.push(path);
                    }
                    after
                }
                _ => tail,
            };
        }
        Ok(())
    }

    /// The module that defines what `path` names in `from`. For another crate's item, that is the
    /// last module on the way to it.
    fn resolve(&self, from: &[String], path: &[String]) -> Segments {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.modules.contains_key(&child) => module = child,
                name => {
                    // `use anyhow::anyhow` does not make `anyhow::` mean something else.
                    let source = self.modules[&module].names.get(name);
                    return match source.filter(|source| source[0] != name) {
                        Some(source) => {
                            self.resolve(&module, &[source, &path[index + 1..]].concat())
                        }
                        None => module,
                    };
                }
            }
        }
        module
    }

    /// Which module uses which of its siblings, with one example.
    fn imports_between_siblings(&self) -> BTreeMap<(Segments, Segments), String> {
        let mut imports = BTreeMap::new();
        for (from, module) in &self.modules {
            for path in &module.paths {
                let to = self.resolve(from, path);
                if let Some(fork) = from.iter().zip(&to).position(|(ours, theirs)| ours != theirs) {
                    imports
                        .entry((from[..=fork].to_vec(), to[..=fork].to_vec()))
                        .or_insert_with(|| format!("{} uses {}", from.join("::"), path.join("::")));
                }
            }
        }
        imports
    }
}

/// Reads a path or a `use` tree into `found`, each path with its local name. Returns what follows.
fn read_path<'a>(
    tokens: &'a [TokenTree],
    mut path: Segments,
    found: &mut Vec<(String, Segments)>,
) -> &'a [TokenTree] {
    match tokens {
        [TokenTree::Ident(segment), rest @ ..] => {
            if segment != "self" || path.is_empty() {
                path.push(segment.to_string());
            }
            match rest {
                [TokenTree::Punct(first), second, rest @ ..]
                    if first.as_char() == ':'
                        && first.spacing() == proc_macro2::Spacing::Joint
                        && is(second, ":") =>
                {
                    return read_path(rest, path, found);
                }
                [keyword, name, ..] if is(keyword, "as") => found.push((name.to_string(), path)),
                _ => found.push((path.last().cloned().unwrap_or_default(), path)),
            }
            rest
        }
        [TokenTree::Group(list), rest @ ..] if list.delimiter() == Delimiter::Brace => {
            let list: Vec<_> = list.stream().into_iter().collect();
            for item in list.split(|token| is(token, ",")).filter(|item| !item.is_empty()) {
                read_path(item, path.clone(), found);
            }
            rest
        }
        _ => {
            found.push(("*".to_owned(), path));
            tokens
        }
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

fn is_braced(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}
