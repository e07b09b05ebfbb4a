//! A network port at the level of its driver: ethtool's settings, and raw frames.

use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, ensure};
use socket2::{Domain, Socket, Type};

/// One of linux/ethtool.h's structures that hold only 32-bit words. The first is the command.
/// The longest, ethtool_coalesce, has 23.
pub type Words = [u32; 23];

/// The commands that read one of them. Each is followed by the command that writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settings {
    Coalesce = 0x0e,
    Pause = 0x12,
    Channels = 0x3c,
    EnergySaving = 0x44,
}

/// What has such settings.
pub trait Driver {
    /// `None` if it lacks them.
    fn read(&self, settings: Settings) -> io::Result<Option<Words>>;
    fn write(&self, settings: Settings, words: Words) -> io::Result<()>;
    /// Has a port that is up negotiate its link anew.
    fn renegotiate(&self) -> io::Result<()>;
}

/// A live one, by its name.
pub struct Port<'a>(pub &'a str);

impl Port<'_> {
    #[allow(unsafe_code)]
    fn ethtool(&self, command: u32, mut words: Words) -> io::Result<Words> {
        let socket = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
        words[0] = command;
        let mut request = libc::ifreq {
            ifr_name: [0; libc::IFNAMSIZ],
            ifr_ifru: libc::__c_anonymous_ifr_ifru {
                ifru_data: words.as_mut_ptr().cast(),
            },
        };
        let name = request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut();
        name.zip(self.0.bytes())
            .for_each(|(to, byte)| *to = byte as _);
        // SAFETY: the structure of each command here fits `words`, which outlives the call.
        match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) } {
            0 => Ok(words),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// A socket for whole frames of one EtherType. It sees none that the port sends.
    #[allow(unsafe_code)]
    pub fn open(&self, ether_type: u16) -> Result<Socket> {
        // Until it is bound, it takes no frame.
        let socket = Socket::new(Domain::PACKET, Type::RAW, None)
            .context("cannot open a packet socket; that needs root")?;
        let index = rustix::net::netdevice::name_to_index(&socket, self.0)?;
        let address = libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: ether_type.to_be(),
            sll_ifindex: index.try_into()?,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        let size = size_of_val(&address).try_into()?;
        // SAFETY: the kernel reads `size` bytes of `address`, and keeps no pointer.
        let status = unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size) };
        let cause = io::Error::last_os_error();
        ensure!(status == 0, "cannot use {}: {cause}", self.0);
        Ok(socket)
    }
}

/// From now on, frames arrive in a ring of `slots`, each of which begins with a `tpacket_hdr`.
#[allow(unsafe_code)]
pub fn receive_into_ring(socket: &Socket, slots: u32, slot_bytes: u32) -> Result<()> {
    const PACKET_RX_RING: libc::c_int = 5;
    // linux/if_packet.h's tpacket_req, for one block.
    let request = [slots * slot_bytes, 1, slot_bytes, slots];
    let (file, size) = (socket.as_raw_fd(), size_of_val(&request).try_into()?);
    // SAFETY: the kernel reads `size` bytes of `request`, and keeps no pointer.
    let status = unsafe {
        libc::setsockopt(
            file,
            libc::SOL_PACKET,
            PACKET_RX_RING,
            request.as_ptr().cast(),
            size,
        )
    };
    let cause = io::Error::last_os_error();
    ensure!(status == 0, "cannot make a ring for frames: {cause}");
    Ok(())
}

impl Driver for Port<'_> {
    fn read(&self, settings: Settings) -> io::Result<Option<Words>> {
        match self.ethtool(settings as u32, Words::default()) {
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(None),
            words => words.map(Some),
        }
    }

    fn write(&self, settings: Settings, words: Words) -> io::Result<()> {
        self.ethtool(settings as u32 + 1, words).map(drop)
    }

    fn renegotiate(&self) -> io::Result<()> {
        const ETHTOOL_NWAY_RST: u32 = 9;
        self.ethtool(ETHTOOL_NWAY_RST, Words::default()).map(drop)
    }
}
