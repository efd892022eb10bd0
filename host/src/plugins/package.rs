//! A plugin as its author hands it over: a project's folder, a file or a URL.

use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, anyhow, ensure, message};
use url::Url;
use wasm_encoder::{CustomSection, Section};
use wasmparser::{Parser, Payload};

use super::{Code, Manifest, Place, Plugin, PluginKind, manifest};
use crate::config::digest;
use crate::config::text_file::{TextFile, read_text};
use crate::net::Http;
use crate::project::files;

const MANIFEST: &str = "plugin.toml";
/// The custom section in which a packed plugin carries its manifest.
const SECTION: &str = "context-plugin-manifest";
const MAX_BYTES: usize = 100 << 20;

pub struct Package {
    pub plugin: Plugin<PluginKind>,
    pub(super) manifest_text: String,
    pub source: String,
}

fn text_of(path: &Path) -> Result<String> {
    read_text(path, manifest::MAX_BYTES).with_context(|| message!("cannot read {}", path.display()))
}

/// The latest of what a build may have left in a project's folder.
fn built_in(folder: &Path, name: &str) -> Result<PathBuf> {
    let by_cargo = ["wasm32-unknown-unknown", "wasm32-wasip2"]
        .map(|target| format!("target/{target}/release/{}.wasm", name.replace('-', "_")));
    let candidates = by_cargo.into_iter().chain(["plugin.wasm".into()]).map(|file| folder.join(file));
    let found = candidates.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file))).max();
    found.map(|(_, file)| file).with_context(|| {
        message!("{} has no plugin.wasm. Build it first, as with `cargo build --release`", folder.display())
    })
}

fn packed_manifest(wasm: &[u8]) -> Option<String> {
    let sections = Parser::new(0).parse_all(wasm).map_while(Result::ok);
    let own =
        sections.filter_map(|payload| if let Payload::CustomSection(section) = payload { Some(section) } else { None });
    own.filter(|section| section.name() == SECTION).last().map(|section| TextFile::decode(section.data()).text.into())
}

fn verify(bytes: &[u8], checksum: Option<&str>) -> Result<()> {
    let wanted = checksum.map(|wanted| wanted.trim().trim_start_matches("sha256:").to_lowercase());
    let found = digest(bytes);
    ensure!(wanted.is_none_or(|wanted| wanted == found), "its SHA-256 is {found}, which is not the one that you gave");
    Ok(())
}

impl Package {
    pub fn read(path: &Path, checksum: Option<&str>) -> Result<Package> {
        let manifest = path.is_dir().then(|| text_of(&path.join(MANIFEST))).transpose()?;
        let file = match &manifest {
            Some(text) => built_in(path, &Manifest::parse(text)?.name)?,
            None => path.into(),
        };
        let wasm = files::read(&file).with_context(|| message!("cannot read {}", file.display()))?;
        verify(&wasm, checksum)?;
        let manifest =
            manifest.or_else(|| packed_manifest(&wasm)).map_or_else(|| text_of(&file.with_file_name(MANIFEST)), Ok)?;
        Package::new(manifest, wasm, path.display().to_string())
    }

    pub async fn download(url: Url, checksum: &str, http: &Http) -> Result<Package> {
        // The checksum vouches for the bytes, wherever they come from.
        let wasm = http.download(url.clone(), MAX_BYTES).await?;
        verify(&wasm, Some(checksum))?;
        let manifest = packed_manifest(&wasm)
            .context("it carries no manifest. Its author can add that with `context plugin pack`")?;
        Package::new(
            manifest,
            wasm,
            url[..url::Position::AfterPath].replace(&url[url::Position::BeforeUsername..url::Position::BeforeHost], ""),
        )
    }

    fn new(manifest_text: String, mut wasm: Vec<u8>, source: String) -> Result<Package> {
        ensure!(wasm.len() <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
        if Parser::is_core_wasm(&wasm) {
            let wrap = || wit_component::ComponentEncoder::default().validate(true).module(&wasm)?.encode();
            wasm = wrap().map_err(|error| anyhow!("this module cannot be made a component: {error:#}"))?;
        }
        ensure!(Parser::is_component(&wasm), "it is not WebAssembly");
        let code = Code { digest: digest(&wasm), place: Place::Memory(wasm.into()) };
        Ok(Package { plugin: Plugin { manifest: Manifest::parse(&manifest_text)?, code }, manifest_text, source })
    }

    /// One file that holds it all.
    pub fn packed(&self) -> Result<Vec<u8>> {
        let mut wasm = self.plugin.code.read()?.into_owned();
        CustomSection { name: SECTION.into(), data: self.manifest_text.as_bytes().into() }.append_to(&mut wasm);
        Ok(wasm)
    }
}
