apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
makeIPTablesUtilChains: false
clusterDNS: [10.0.0.10] # nothing answers there, but without it every pod gets a Warning
