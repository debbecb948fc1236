//! Prints what a `vmlinux` or a module offers, as JSON: `read FILE [BUILD_FOLDER]`.

use std::path::PathBuf;

fn main() {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let files = Vec::from_iter(paths.next());
    let tree = paths.next().map(|build| (build.join("source"), build));
    let tree = tree.as_ref().map(|(source, build)| (&**source, &**build));
    let (model, warnings) = trapline_derive::build::read(None, &files, tree);
    warnings.iter().for_each(|it| eprintln!("warning: {it}"));
    println!("{}", serde_json::json!(model));
}
