<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="c" prefix="n" suffix="" radical="0-15" speed="1Gf" bw="1GBps" lat="5us"
           topology="FAT_TREE" topo_parameters="3;4,2,2;1,2,1;1,1,2" sharing_policy="SHARED"/>
</platform>
