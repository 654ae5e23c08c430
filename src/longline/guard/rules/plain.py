"""Programs whose arguments don't matter: they always read, or always write."""

from longline.guard.rules.kinds import READS, WRITES, Table

RULES: Table = {
    # Files and text
    """dir vdir head tail tac nl wc cut paste join comm cmp diff diff3 colordiff tr rev fold fmt pr expand unexpand
    column col colrm od hexdump hd strings stat du df readlink basename namei pathchk lsattr getfacl
    getfattr getcap grep egrep fgrep zgrep zegrep zfgrep bzgrep xzgrep zstdgrep zcat gzcat bzcat xzcat lzcat lz4cat
    zdiff zcmp zipinfo zipgrep look tsort numfmt jq locate plocate mlocate base32 basenc cksum sum md5sum sha1sum
    sha224sum sha256sum sha384sum sha512sum b2sum shasum md5 sha1 sha256 readelf objdump nm size filefrag mountpoint
    more zmore exa eza lsd duf json_pp envsubst""": READS,
    # The system and its users
    """uptime free vmstat iostat mpstat pidstat nfsiostat cifsiostat lscpu lsmem lsusb lspci lsscsi lsmod lsns
    lslocks lsipc lslogins lsfd lsirq lsinitramfs lsinitrd lsb_release modinfo ipcs getconf getent groups
    users who w last lastb lastcomm finger pinky logname tty locale printenv hostid runlevel getenforce sestatus
    getsebool matchpathcon aa-status apparmor_status aureport systemd-detect-virt systemd-cgls systemd-cgtop
    systemd-delta systemd-path systemd-escape virt-what acpi numastat needs-restarting sw_vers vm_stat
    system_profiler ioreg kextstat kldstat freebsd-version swapinfo gstat mdls mdfind""": READS,
    # Processes and the network
    """ps pstree pmap pwdx top htop btop iotop slabtop smem lsof fstat sockstat procstat prtstat getpcaps jps jstat
    netstat nstat ifstat ping ping6 fping traceroute traceroute6 tracepath tracepath6 mtr dig host nslookup drill
    delv whois ipcalc showmount nfsstat ssh-keyscan iptables-xml pg_isready pg_lsclusters pg_controldata pg_config atq
    mailq""": READS,
    # Packages and volumes
    """dpkg-query apt-config rpmquery repoquery checkupdates pvs vgs lvs pvdisplay vgdisplay lvdisplay lvscan
    dumpe2fs xfs_info""": READS,
    # The shell, and what touches nothing
    """: true false sleep usleep yes expr factor cal ncal bc clear tput whereis whatis apropos type wait exit return
    break continue logout dirs times help caller getopt uuidgen mcookie pwgen umask ulimit shopt unalias
    disown""": READS,
    # Files
    """touch rmdir mkfifo mknod link rename rename.ul mmv csplit split dos2unix unix2dos mac2unix sponge chflags
    setfattr setcap chcon fallocate ed ex vi vim nvim nano pico emacs joe mcedit sudoedit vipw vigr updatedb mandb sync
    strip ranlib mkisofs genisoimage mksquashfs mogrify trash trash-put rdiff-backup unison sftp lftp ftp ssh-copy-id
    convert magick ffmpeg lp lpr lprm aria2c axel yt-dlp git-lfs""": WRITES,
    # Accounts
    """useradd usermod adduser groupadd groupdel groupmod addgroup delgroup gpasswd chpasswd chgpasswd
    newusers chsh chfn pwconv grpconv smbpasswd sysadminctl pam-auth-update authconfig""": WRITES,
    # Processes, jobs and messages
    """skill snice renice start-stop-daemon daemonize atrm batch logger wall write mail mailx sendmail msmtp
    mutt ipcrm ipcmk gcore systemd-cat systemd-notify""": WRITES,
    # The system
    """insmod rmmod depmod kldload kldunload kextload kextunload setenforce setsebool fixfiles aa-enforce aa-complain
    aa-disable apparmor_parser update-grub update-grub2 grub-install grub2-install grub-set-default grub2-set-default
    grub-reboot update-initramfs mkinitramfs mkinitcpio dracut update-ca-certificates update-ca-trust update-locale
    locale-gen update-rc.d debconf-set-selections add-apt-repository apt-add-repository
    yum-config-manager do-release-upgrade unattended-upgrade unattended-upgrades freebsd-update syspatch pkg_add
    pkg_delete emerge xbps-install xbps-remove makepkg systemd-tmpfiles systemd-sysusers systemd-machine-id-setup
    freshclam newaliases postsuper postdrop a2enmod a2dismod a2ensite a2dissite a2enconf a2disconf phpenmod
    phpdismod ifup ifdown dhclient dhcpcd wg-quick augenrules newsyslog""": WRITES,
    # Disks and volumes, short of destroying one
    """umount swapoff eject fstrim fsfreeze resize2fs xfs_growfs growpart growfs partprobe kpartx e4defrag lvcreate
    lvextend lvresize lvreduce lvrename lvchange lvconvert lvremove vgcreate vgextend vgreduce vgchange vgrename
    vgcfgbackup vgcfgrestore vgimport vgexport pvresize pvmove pvchange setquota edquota quotaon quotaoff quotacheck
    mount.* sshfs fusermount fusermount3""": WRITES,
    # Databases and builds
    """createdb dropdb createuser dropuser vacuumdb reindexdb clusterdb initdb pg_basebackup pg_upgrade pg_createcluster
    pg_dropcluster pg_upgradecluster pg_resetwal pgbench mysqlimport mysql_upgrade mysql_secure_installation mongodump
    mongorestore mongoimport xtrabackup mariabackup virtualenv virt-install virt-clone debootstrap""": WRITES,
}
