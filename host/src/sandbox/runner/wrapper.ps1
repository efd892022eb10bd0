$ProgressPreference = 'SilentlyContinue'
$OutputEncoding = [Text.UTF8Encoding]::new($false)
[Console]::OutputEncoding = $OutputEncoding
$contextFiles = $env:CONTEXT_FILES
$contextCommand = [IO.File]::ReadAllText("$contextFiles/command")
$contextSucceeded = $true
try {
    # Tables are written late unless they are asked for, and would be lost at the exit.
    . ([scriptblock]::Create("$contextCommand`n`$contextSucceeded = `$?")) | Out-Default
} finally {
    [IO.File]::WriteAllText("$contextFiles/directory", $PWD.ProviderPath)
}
if ($contextSucceeded) { exit 0 }
if ($LASTEXITCODE) { exit $LASTEXITCODE }
exit 1
