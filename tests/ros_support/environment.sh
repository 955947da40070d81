# Source this to use the ROS 2 that install.sh put in $root.
site=$(echo "$root"/lib/python*/site-packages)
export AMENT_PREFIX_PATH="$root" PYTHONPATH="$site${PYTHONPATH:+:$PYTHONPATH}"
export LD_LIBRARY_PATH="$root/lib$(printf ':%s' "$site"/ros_*.libs)"
