# SSH keys that are none, on the host and in a NixOS guest.
{
  lib,
  config,
  # What stands before a NixOS option's name in a message.
  prefix ? "",
}:

let
  inherit (import ../require.nix { inherit lib; }) advise requireIf shortened;
  matches = pattern: text: builtins.match pattern text != null;
  users = lib.attrValues config.users.users;

  # Options may come before the type.
  keyType = "(.*[[:space:]])?(ssh|ecdsa|sk)-[^[:space:]]+[[:space:]]+";
  namesAType = matches "${keyType}[^[:space:]].*";
  isKey = matches "${keyType}AAAA[A-Za-z0-9+/]*=*([[:space:]].*)?";
  isComment = matches "[[:space:]]*(#.*)?";

  canLogIn =
    user:
    with user;
    lib.any namesAType openssh.authorizedKeys.keys
    || openssh.authorizedKeys.keyFiles != [ ]
    || lib.any (it: it != null && it != "!") [
      hashedPassword
      hashedPasswordFile
      initialHashedPassword
      initialPassword
      password
    ];
  hasLogin = config.services.getty.autologinUser != null || lib.any canLogIn users;
  mayHaveLogin =
    with config.services.openssh;
    hasLogin
    || config.users.allowNoPasswordLogin
    || authorizedKeysCommand != "none"
    || settings ? TrustedUserCAKeys
    || lib.hasInfix "TrustedUserCAKeys" extraConfig;

  checksOf =
    name: user:
    let
      option = "${prefix}users.users.${lib.strings.escapeNixIdentifier name}.openssh.authorizedKeys";
      inherit (user.openssh.authorizedKeys) keys keyFiles;
    in
    map (
      key:
      # It may be a private key, which belongs in no log.
      requireIf (!mayHaveLogin) (isKey key || isComment key) "${option}.keys.*" (shortened key)
        ''is no public key, and lets nobody in. Give the line that is in the .pub file, as in "ssh-ed25519 AAAAC3Nz me", or the file in authorizedKeys.keyFiles.''
    ) keys
    # Without sshd NixOS does not read them.
    ++ map (
      file:
      advise (lib.any isKey (
        lib.splitString "\n" (builtins.readFile file)
      )) "${option}.keyFiles.*" file "holds no public key, and lets nobody in. Give the .pub file."
    ) (lib.optionals config.services.openssh.enable keyFiles);
in
{
  inherit hasLogin;
  checks = lib.mapAttrsToList checksOf config.users.users;
}
