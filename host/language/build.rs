//! Compiles each catalogue in `catalogues`, and lists them for the library.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use rspolib::{AsBytes, MOFile};

/// Reading a whole catalogue takes 2 ms. So it is split by the length of each English text, and a part is read when needed.
const PARTS: usize = 64;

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
        let mut parts = String::new();
        for number in 0..PARTS {
            let mut part = catalogue.clone();
            part.entries.retain(|entry| entry.msgid.len() % PARTS == number);
            let compiled = output.join(format!("{code}-{number}.mo"));
            fs::write(&compiled, MOFile::from(&part).as_bytes())?;
            parts += &format!("Part::new(include_bytes!({compiled:?})),");
        }
        languages += &format!("Language {{ code: {code:?}, parts: [{parts}] }},");
    }
    let listing =
        format!("const PARTS: usize = {PARTS}; static LANGUAGES: [Language; {}] = [{languages}];", paths.len());
    Ok(fs::write(output.join("languages.rs"), listing)?)
}
