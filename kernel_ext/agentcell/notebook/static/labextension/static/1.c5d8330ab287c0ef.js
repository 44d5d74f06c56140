"use strict";(self.rspackChunkagentcell=self.rspackChunkagentcell||[]).push([[1],{22(e,t,n){var r=n(23),a=n.n(r),o=n(24),c=(n.n(o))()(a());c.push([e.id,`.agentcell-actions {
  display: flex;
  gap: 6px;
  margin-left: calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width) + 1px);
}

.agentcell-actions button {
  margin-top: 2px;
  padding: 2px 10px;
  border: 1px solid rgb(128 128 128 / 35%);
  border-radius: 6px;
  background: none;
  color: var(--jp-ui-font-color1);
  font: 12px/1.5 var(--jp-ui-font-family);
  cursor: pointer;
}

.agentcell-actions button:hover,
.agentcell-status:hover {
  background: rgb(128 128 128 / 16%);
}

.agentcell-status {
  border: 0;
  background: none;
  color: #b87a0a;
  font: 600 var(--jp-ui-font-size1) var(--jp-ui-font-family);
  cursor: pointer;
}

[data-agentcell="waiting"] .lm-TabBar-tabLabel::before {
  color: #b87a0a;
  content: "● ";
}

@media (width <= 760px) {
  .agentcell-actions {
    margin-left: var(--jp-cell-collapser-width);
  }
}

@media print {
  .agentcell-actions {
    display: none;
  }
}
`,""]),n.d(t,{},{A:c})},24(e){e.exports=function(e){var t=[];return t.toString=function(){return this.map(function(t){var n="",r=void 0!==t[5];return t[4]&&(n+="@supports (".concat(t[4],") {")),t[2]&&(n+="@media ".concat(t[2]," {")),r&&(n+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),n+=e(t),r&&(n+="}"),t[2]&&(n+="}"),t[4]&&(n+="}"),n}).join("")},t.i=function(e,n,r,a,o){"string"==typeof e&&(e=[[null,e,void 0]]);var c={};if(r)for(var i=0;i<this.length;i++){var s=this[i][0];null!=s&&(c[s]=!0)}for(var l=0;l<e.length;l++){var u=[].concat(e[l]);r&&c[u[0]]||(void 0!==o&&(void 0===u[5]||(u[1]="@layer".concat(u[5].length>0?" ".concat(u[5]):""," {").concat(u[1],"}")),u[5]=o),n&&(u[2]&&(u[1]="@media ".concat(u[2]," {").concat(u[1],"}")),u[2]=n),a&&(u[4]?(u[1]="@supports (".concat(u[4],") {").concat(u[1],"}"),u[4]=a):u[4]="".concat(a)),t.push(u))}},t}},23(e){e.exports=function(e){return e[1]}},15(e,t,n){n.r(t);var r=n(16),a=n.n(r),o=n(17),c=n.n(o),i=n(18),s=n.n(i),l=n(19),u=n.n(l),p=n(20),d=n.n(p),f=n(21),v=n.n(f),m=n(22),h={};h.styleTagTransform=v(),h.setAttributes=u(),h.insert=s().bind(null,"head"),h.domAPI=c(),h.insertStyleElement=d(),a()(m.A,h);let g=m.A&&m.A.locals?m.A.locals:void 0;n.d(t,{},{default:g})},16(e){var t=[];function n(e){for(var n=-1,r=0;r<t.length;r++)if(t[r].identifier===e){n=r;break}return n}function r(e,r){for(var a={},o=[],c=0;c<e.length;c++){var i=e[c],s=r.base?i[0]+r.base:i[0],l=a[s]||0,u="".concat(s," ").concat(l);a[s]=l+1;var p=n(u),d={css:i[1],media:i[2],sourceMap:i[3],supports:i[4],layer:i[5]};if(-1!==p)t[p].references++,t[p].updater(d);else{var f=function(e,t){var n=t.domAPI(t);return n.update(e),function(t){t?(t.css!==e.css||t.media!==e.media||t.sourceMap!==e.sourceMap||t.supports!==e.supports||t.layer!==e.layer)&&n.update(e=t):n.remove()}}(d,r);r.byIndex=c,t.splice(c,0,{identifier:u,updater:f,references:1})}o.push(u)}return o}e.exports=function(e,a){var o=r(e=e||[],a=a||{});return function(e){e=e||[];for(var c=0;c<o.length;c++){var i=n(o[c]);t[i].references--}for(var s=r(e,a),l=0;l<o.length;l++){var u=n(o[l]);0===t[u].references&&(t[u].updater(),t.splice(u,1))}o=s}}},18(e){var t={};e.exports=function(e,n){var r=function(e){if(void 0===t[e]){var n=document.querySelector(e);if(window.HTMLIFrameElement&&n instanceof window.HTMLIFrameElement)try{n=n.contentDocument.head}catch(e){n=null}t[e]=n}return t[e]}(e);if(!r)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");r.appendChild(n)}},20(e){e.exports=function(e){var t=document.createElement("style");return e.setAttributes(t,e.attributes),e.insert(t,e.options),t}},19(e,t,n){e.exports=function(e){var t=n.nc;t&&e.setAttribute("nonce",t)}},17(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=e.insertStyleElement(e);return{update:function(n){var r,a,o;r="",n.supports&&(r+="@supports (".concat(n.supports,") {")),n.media&&(r+="@media ".concat(n.media," {")),(a=void 0!==n.layer)&&(r+="@layer".concat(n.layer.length>0?" ".concat(n.layer):""," {")),r+=n.css,a&&(r+="}"),n.media&&(r+="}"),n.supports&&(r+="}"),(o=n.sourceMap)&&"u">typeof btoa&&(r+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(o))))," */")),e.styleTagTransform(r,t,e.options)},remove:function(){var e;null===(e=t).parentNode||e.parentNode.removeChild(e)}}}},21(e){e.exports=function(e,t){if(t.styleSheet)t.styleSheet.cssText=e;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(e))}}}}]);