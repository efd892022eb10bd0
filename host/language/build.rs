//! Compiles each catalogue in `catalogues`, and lists them for the library.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use rspolib::{AsBytes, MOFile};

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=catalogues");
    let output = PathBuf::from(env::var("OUT_DIR")?);
    let mut paths = fs::read_dir("catalogues")?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "po"));
    paths.sort();
    let mut languages = String::new();
    for path in &paths {
        let code = path.file_stem().unwrap_or_default().to_string_lossy();
        let catalogue = rspolib::pofile(path.as_path()).with_context(|| format!("cannot read {}", path.display()))?;
        let compiled = output.join(format!("{code}.mo"));
        fs::write(&compiled, MOFile::from(&catalogue).as_bytes())?;
        languages += &format!("Language::new({code:?}, include_bytes!({compiled:?})),");
    }
    Ok(fs::write(
        output.join("languages.rs"),
        format!("static LANGUAGES: [Language; {}] = [{languages}];", paths.len()),
    )?)
}
