#!/usr/bin/env bash
# Usage: with-ros.sh ros2|ros1 COMMAND... Runs the command with the tests' ROS, which cannot leave this machine.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd -P)
prefix=$(cd "$here/../.." && pwd -P)/.ros/$1
[[ -f $prefix/installed ]] || { echo "$1 is not installed in $prefix. Run: make ros" >&2 && exit 2; }

# Where it is allowed: a network that has only loopback, and shared memory that goes when the command does.
isolate=(unshare --net --mount bash -c 'ip link set lo up && mount -t tmpfs tmpfs /dev/shm && exec "$@"' -)
if [[ -z ${SST_TEST_ROS:-} ]] && "${isolate[@]}" true 2>/dev/null; then
    SST_TEST_ROS=$1 exec "${isolate[@]}" "$0" "$@"
fi

unset "${!ROS_@}" "${!FASTDDS_@}"  # A lab's own settings lead to its robot.
export SST_TEST_ROS=$1 ROS_HOME=$prefix/home
shift
if [[ $SST_TEST_ROS == ros2 ]]; then
    packages=$(echo "$prefix"/lib/python3*/site-packages)
    LD_LIBRARY_PATH=$prefix/lib$(printf ':%s' "$packages"/ros_*.libs)
    export LD_LIBRARY_PATH PYTHONPATH=$here/../..:$packages AMENT_PREFIX_PATH=$prefix
    export RMW_IMPLEMENTATION=rmw_fastrtps_cpp FASTRTPS_DEFAULT_PROFILES_FILE=$here/loopback.xml
    export ROS_DOMAIN_ID=77 ROS_AUTOMATIC_DISCOVERY_RANGE=SYSTEM_DEFAULT
    exec "$@"
fi

port=$(/usr/bin/python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export PYTHONPATH=$here/../..:$prefix ROS_MASTER_URI=http://127.0.0.1:$port ROS_IP=127.0.0.1
export SST_TEST_MASTER=$ROS_MASTER_URI
/usr/bin/rosmaster --core -p "$port" >/dev/null &
master=$!
trap 'kill $master' EXIT
until (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
    kill -0 $master
    sleep 0.1
done
"$@"
