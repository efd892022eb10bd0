fn main() -> std::process::ExitCode {
    context_code::cli::main()
}
