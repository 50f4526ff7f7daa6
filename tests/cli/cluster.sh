#!/usr/bin/env bash
# Usage: cluster.sh PACKAGES FOLDER COMMAND...
# Starts a real sshd and a single-node Slurm, runs COMMAND beside them, and ends them. In there,
# `ssh -F FOLDER/ssh_config board` and `srun` work.
#
# Slurm listens on every address, so all of it happens in a network namespace that has only a
# loopback interface. PACKAGES holds their Debian packages, unpacked and not installed; it is laid
# over /usr in a mount namespace. Needs root.
set -euo pipefail

if [[ $$ != 1 ]]; then
  # When the first process of a PID namespace ends, the kernel ends all the others.
  exec unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc "$0" "$@"
fi
packages=$1 folder=$2
shift 2

ip link set lo up
# With 127.0.0.1 alone, getaddrinfo takes the machine to have no IPv4.
ip address add 127.0.0.2/8 dev lo
hostname localhost
mount -t overlay overlay -o "lowerdir=$packages/usr:/usr" /usr
mount -t tmpfs tmpfs /run
cd "$folder"

mkdir /run/sshd
{ cat /etc/passwd && echo 'sshd:x:199:65534::/run/sshd:/usr/sbin/nologin'; } >passwd
mount --bind passwd /etc/passwd
for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
echo "board $(<host_key.pub)" >known_hosts
cat >sshd_config <<END
ListenAddress 127.0.0.1:2222
HostKey $folder/host_key
AuthorizedKeysFile $folder/user_key.pub
PasswordAuthentication no
StrictModes no
END
cat >ssh_config <<END
Host board
  HostName 127.0.0.1
  Port 2222
  HostKeyAlias board
  IdentityFile $folder/user_key
  IdentitiesOnly yes
  UserKnownHostsFile $folder/known_hosts
  BatchMode yes
END
/usr/sbin/sshd -f "$folder/sshd_config" -E "$folder/sshd.log"

export SLURM_CONF=$folder/slurm.conf
mkdir state spool
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=localhost Default=YES
END
slurmctld-wlm
slurmd-wlm -d /usr/sbin/slurmstepd-wlm
timeout 60 srun true

"$@"
