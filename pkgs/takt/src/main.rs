#[cfg(not(feature = "host"))]
#[path = "cli/in_guest.rs"]
mod in_guest;

fn main() -> std::process::ExitCode {
    #[cfg(feature = "host")]
    return takt::cli::main();
    #[cfg(not(feature = "host"))]
    return in_guest::main();
}
