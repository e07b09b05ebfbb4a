# The three networks of docs/networks.md. The host keeps its address on enp1s0.
{
  takt.gate.managementInterface = "enp1s0";

  networking = {
    vlans.vlan20 = {
      id = 20;
      interface = "enp1s0";
    };
    bridges = {
      plant.interfaces = [ "enp2s0" ];
      office.interfaces = [ "vlan20" ];
      # It has no port, and so only the guests are on it.
      cell.interfaces = [ ];
    };
  };

  takt.guests = {
    plc = {
      interfaces = [
        {
          bridge = "cell";
          address = "10.99.0.1/24";
        }
        {
          bridge = "plant";
          address = "192.168.10.20/24";
          gateway = "192.168.10.1";
        }
      ];
      # Modbus, for the HMI alone.
      config.networking.firewall.extraCommands = "iptables -A nixos-fw -s 10.99.0.2 -d 10.99.0.1 -p tcp --dport 502 -j nixos-fw-accept";
    };
    # An image sets its own addresses: here 10.99.0.2/24 on the first port.
    hmi.interfaces = [
      {
        bridge = "cell";
        model = "e1000e";
      }
      {
        bridge = "office";
        model = "e1000e";
      }
    ];
  };
}
