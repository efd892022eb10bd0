//! A tool plugin, and the project as it may use it: within its grant, and under the user's rules.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::stored::Handle;
use super::write::{PlannedWrite, changing, unmasked};
use super::{Action, ConsentRequest, Preview, Tool, ToolOutput, Workspace};
use crate::access::Access;
use crate::config::text_file::TextFile;
use crate::conversation::Failure;
use crate::conversation::ToolDefinition;
use crate::conversation::text::shorten;
use crate::plugins::{Files, Plugin, Plugins, ToolSpec};
use crate::project::walk::{self, Pattern};
use crate::project::{diff, files};
use crate::window::OutputOrigin;

struct PluginTool(Arc<Plugin<ToolSpec>>);

pub fn all(plugins: &Plugins) -> Vec<Arc<dyn Tool>> {
    plugins.usable().tools.iter().map(|plugin| Arc::new(PluginTool(plugin.clone())) as _).collect()
}

impl Tool for PluginTool {
    fn name(&self) -> &str {
        &self.0.manifest.name
    }

    fn definition(&self) -> ToolDefinition {
        let manifest = &self.0.manifest;
        ToolDefinition {
            name: manifest.name.clone(),
            description: manifest.description.clone(),
            schema: manifest.spec.schema.lines().map(str::trim_start).collect(),
        }
    }

    fn prepare(&self, arguments: &str, workspace: Arc<Workspace>) -> Result<Action> {
        let plugin = self.0.clone();
        let arguments = arguments.to_owned();
        let access = Access::Plugin { writes: !plugin.manifest.spec.write.is_empty() };
        Ok(Action::new(shorten(&arguments, 2000).into(), access, async move |cancel| {
            let label = format!("{} {}", plugin.manifest.name, shorten(&arguments, 200));
            let files =
                Arc::new(GrantedFiles { plugin: plugin.clone(), workspace: workspace.clone(), cancel: cancel.clone() });
            let call = workspace.services.plugins.call_tool(plugin, &arguments, files, &workspace.services.http);
            let answer = cancel
                .run_until_cancelled(call)
                .await
                .context("The call was interrupted. It may have run in part.")??;
            let is_error = answer.is_err();
            let (Ok(text) | Err(text)) = answer;
            let text = workspace
                .reducer
                .reduce_output(text, OutputOrigin { tool: "plugin", label, ..OutputOrigin::default() })
                .await?;
            Ok(ToolOutput { failure: is_error.then_some(Failure::Error), ..ToolOutput::plain(text) })
        }))
    }
}

#[derive(Clone)]
struct GrantedFiles {
    plugin: Arc<Plugin<ToolSpec>>,
    workspace: Arc<Workspace>,
    cancel: CancellationToken,
}

impl GrantedFiles {
    /// Tells which resolved paths the grant covers. It never covers secrets.
    fn coverage(&self, writes: bool) -> Result<impl Fn(&Path) -> bool + Sync + use<>> {
        let spec = &self.plugin.manifest.spec;
        let root = self.workspace.project.root().to_owned();
        let hides = self.workspace.permissions.hider();
        let read_only = if writes { &[][..] } else { &spec.read };
        let globs = spec.write.iter().chain(read_only).map(|glob| Pattern::new(glob)).collect::<Result<Vec<_>>>()?;
        Ok(move |path: &Path| {
            path.starts_with(&root) && !hides(path) && globs.iter().any(|glob| glob.matches(path, &[&root]))
        })
    }

    fn resolve(&self, asked: &str, writes: bool) -> Result<PathBuf> {
        let path = self.workspace.project.start_folder().locate_checked(asked)?.path;
        let name = &self.plugin.manifest.name;
        ensure!(
            self.coverage(writes)?(&path),
            "The {name} plugin was not granted {} {asked}.",
            if writes { "writing" } else { "reading" }
        );
        Ok(path)
    }

    async fn permit(&self, tool: &str, subject: &str, access: &Access, preview: Option<Preview>) -> Result<()> {
        let subject = format!("{subject} (for the {} plugin)", self.plugin.manifest.name);
        ConsentRequest { preview, ..ConsentRequest::for_file(tool, &subject, access) }.permit(&self.workspace).await?;
        Ok(())
    }
}

impl Files for GrantedFiles {
    fn read(&self, asked: String) -> BoxFuture<'_, Result<Vec<u8>>> {
        async move {
            let workspace = self.workspace.clone();
            if let Some(Handle::Output(id)) = Handle::parse(&asked) {
                ensure!(
                    self.plugin.manifest.spec.stored_output,
                    "The {} plugin was not granted stored output.",
                    self.plugin.manifest.name
                );
                return spawn_blocking(move || super::stored::whole(id, &workspace).map(String::into_bytes)).await?;
            }
            let path = self.resolve(&asked, false)?;
            self.permit("Read", &workspace.project.display(&path), &Access::Read(path.clone().into()), None).await?;
            spawn_blocking(move || files::read(&path).map_err(|error| workspace.explain(&path, error))).await?
        }
        .boxed()
    }

    fn write(&self, asked: String, content: Vec<u8>) -> BoxFuture<'_, Result<()>> {
        async move {
            let path = self.resolve(&asked, true)?;
            let Action { subject, access, preview, run, .. } =
                changing(path.into(), self.workspace.clone(), move |path, workspace| {
                    let before = workspace.read_if_present(path)?.unwrap_or_default();
                    let before = TextFile::decode(&before).text;
                    // A plugin can read stored output, which is masked.
                    let bytes = match str::from_utf8(&content) {
                        Ok(text) => unmasked(text, &before, workspace)?.as_bytes().to_vec(),
                        Err(_) => content.clone(),
                    };
                    let diff = diff(&before, &TextFile::decode(&bytes).text);
                    Ok(PlannedWrite { bytes, report: String::new(), diff, is_known: false })
                });
            self.permit("Write", &subject, &access, preview).await?;
            run(self.cancel.clone()).await.map(drop)
        }
        .boxed()
    }

    fn find(&self, glob: String) -> BoxFuture<'_, Result<Vec<String>>> {
        let files = self.clone();
        let find = move || {
            let glob = Pattern::new(&glob)?;
            let covers = files.coverage(false)?;
            let project = &files.workspace.project;
            let found =
                walk::list(project.root(), &files.cancel, |path| glob.matches(path, &[project.root()]) && covers(path));
            Ok(found.iter().map(|path| project.display(path)).collect())
        };
        async { spawn_blocking(find).await? }.boxed()
    }
}
