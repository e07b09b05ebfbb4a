# What the host must declare for a guest to start.
{
  lib,
  config,
  guest,
  modulesPath,
  option,
  options,
  advise,
  requireIf,
  ...
}:

let
  netdevs = lib.attrValues config.systemd.network.netdevs;
  isDeclared =
    bridge:
    config.networking.bridges ? ${bridge}
    || lib.any (
      it: it.enable && it.netdevConfig.Kind or null == "bridge" && it.netdevConfig.Name or null == bridge
    ) netdevs;

  inputFolders = [
    modulesPath
    ../../..
    (dirOf (dirOf (lib.head options.microvm.autostart.declarations)))
  ];
  isUsers =
    it: !lib.any (folder: lib.hasPrefix "${toString folder}/" (toString it.file)) inputFolders;
  optionAt = name: lib.attrByPath (lib.splitString "." name) null;

  # Evaluation cannot see which bridges a script, a file or one of these daemons makes.
  mayMakeBridges =
    lib.any (name: lib.any isUsers (optionAt name options).definitionsWithLocations) [
      "boot.initrd.systemd.network.netdevs"
      "boot.postBootCommands"
      "environment.etc"
      "networking.localCommands"
      "services.udev.extraRules"
      "system.activationScripts"
      "systemd.network.netdevs"
      "systemd.network.units"
      "systemd.packages"
      "systemd.services"
      "systemd.units"
    ]
    || lib.any (name: lib.defaultTo false (optionAt "${name}.enable" config)) [
      "networking.ifstate"
      "networking.networkmanager"
      "services.connman"
      "virtualisation.docker"
      "virtualisation.incus"
      "virtualisation.libvirtd"
      "virtualisation.lxc"
      "virtualisation.podman"
    ];
in
[
  (map (
    it:
    requireIf (!mayMakeBridges) (isDeclared it.bridge) (option "interfaces.*.bridge") it.bridge
      ''is no bridge that the host declares, and the guest does not start without it. Add networking.bridges.${lib.strings.escapeNixIdentifier it.bridge}.interfaces = [ "enp2s0" ], with the host's port.''
  ) guest.interfaces)
  (advise (lib.elem guest.name config.microvm.autostart) "microvm.autostart" config.microvm.autostart
    "lacks guest ${guest.name}, which then does not start at boot. Remove what overrides it, or microvm.vms.${guest.name}.autostart."
  )
]
